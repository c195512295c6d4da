"""From a config to a run folder. No other package sees a config."""
