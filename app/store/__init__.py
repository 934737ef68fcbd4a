"""The database. Queries are plain functions of a connection, run by `Database.read` and `Database.write`."""
