mailroom_offer_backend(pubsub "libcurl4-openssl-dev libssl-dev" "CURL 7.85" "OpenSSL 3")
