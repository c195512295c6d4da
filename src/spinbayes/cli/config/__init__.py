"""From what was typed to checked configs, and from those to objects."""
