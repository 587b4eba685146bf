"""Plans a comparison of arms, confirms their winners, and explains the result."""
