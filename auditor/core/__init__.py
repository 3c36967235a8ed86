"""The contract between the layers: what a kind, a rule, a finding and its evidence are."""
