"""How agents take turns and stand in for each other, free of any framework."""
