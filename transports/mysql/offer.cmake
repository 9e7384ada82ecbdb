mailroom_offer_backend(mysql "libmariadb-dev" "MariaDB MODULE")
