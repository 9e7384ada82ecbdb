mailroom_offer_backend(postgres "libpq-dev" "PostgreSQL 14")
