"""The one owner of attrs and encoding: what inputs declare, and what results say of themselves."""
