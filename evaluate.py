"""Evaluate a finished run: `python evaluate.py run=DIR`."""

from spinbayes.cli import evaluate

if __name__ == "__main__":
    evaluate()
