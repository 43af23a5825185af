"""Clinical metrics and agreement statistics, computed from label images."""
