#!/bin/bash
# Makes MariaDB listen on the private ADDRESS, with a database and a user for WordPress. It can run again.

printf '[mysqld]\nbind-address = %s\nskip-name-resolve\n' "$ADDRESS" >/etc/mysql/mariadb.conf.d/90-wordpress.cnf
[ -n "$(ss -Hltn src "$ADDRESS:3306")" ] || systemctl restart mariadb

mariadb --binary-mode <<SQL
SET sql_mode = NO_BACKSLASH_ESCAPES;
CREATE DATABASE IF NOT EXISTS wordpress;
GRANT ALL ON wordpress.* TO wordpress IDENTIFIED BY '${PASSWORD//\'/\'\'}';
SQL
