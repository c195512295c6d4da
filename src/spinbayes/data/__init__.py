"""Data sets as LightningDataModules, and the readers behind them."""
