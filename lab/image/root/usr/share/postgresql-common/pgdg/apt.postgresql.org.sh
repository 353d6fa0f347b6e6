#!/bin/sh
# Stands in for the script that adds PostgreSQL's own apt repository.
exec apt-get update
