"""One LightningModule for each way to a posterior."""
