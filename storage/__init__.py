"""The archive: what is stored under which key, on MinIO or in a folder."""
