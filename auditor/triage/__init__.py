"""What results mean: verdicts, suppressions, cases, faults over time and exit codes."""
