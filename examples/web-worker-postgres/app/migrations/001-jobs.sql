CREATE TABLE jobs (id bigserial PRIMARY KEY, text text NOT NULL, done boolean NOT NULL DEFAULT false);
