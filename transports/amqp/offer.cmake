mailroom_offer_backend(amqp "librabbitmq-dev libssl-dev" "RabbitMQ MODULE" "OpenSSL 3")
