"""What an owner can learn about calls: events and outcome counts."""
