"""Checks on what a table's cells mean, once the table is read. They fit nothing that is kept."""
