"""Tables of statistics, with a row for each label."""
