# No back end, but like one it is built only where its library is.
mailroom_offer_backend(http "libcurl4-openssl-dev" "CURL 7.85")
list(REMOVE_ITEM MAILROOM_SERVER_BACKENDS http)
