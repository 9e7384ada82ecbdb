mailroom_offer_backend(kafka "librdkafka-dev" "RdKafka MODULE")
