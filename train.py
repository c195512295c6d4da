"""Train a model. `python train.py --help` lists the options."""

from spinbayes.cli import train

if __name__ == "__main__":
    train()
