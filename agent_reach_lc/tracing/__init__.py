"""What an owner can learn about calls: traces, stats, events and outcome counts."""
