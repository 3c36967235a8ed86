"""From rows of a batch to what a finding says."""
