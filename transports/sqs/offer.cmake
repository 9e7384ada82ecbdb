mailroom_offer_backend(sqs "libcurl4-openssl-dev libssl-dev" "CURL 7.85" "OpenSSL 3")
