"""From snapshots along a scan to a verdict on its transition. No torch."""
