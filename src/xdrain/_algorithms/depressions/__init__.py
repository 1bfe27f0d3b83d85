"""Change a surface so that water finds its way."""
