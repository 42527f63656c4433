"""Upper bounds on statistics, in float32, from which every tuned backend writes its screen."""
