mailroom_offer_backend(redis "libhiredis-dev libssl-dev" "Hiredis MODULE" "OpenSSL 3")
