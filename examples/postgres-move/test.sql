-- What the application needs of the new version. Any error stops the move. All of it is rolled back.
do $$ begin
  assert (select count(*) from pg_tables where tableowner = current_user) > 0, 'The application has no tables.';
end $$;
