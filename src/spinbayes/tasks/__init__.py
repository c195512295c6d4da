"""What users want to know: arrays or a fitted method in, a result out."""
