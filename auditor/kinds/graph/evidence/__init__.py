"""From a rule's fault to what a finding says."""
