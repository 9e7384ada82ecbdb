// Command pstest serves Google's fake of Pub/Sub on one loopback port, by gRPC and by JSON, and is
// a client of it.
//
//	pstest serve PORT
//	pstest subscribe TOPIC SUBSCRIPTION
//	pstest publish TOPIC          reads a JSON message from each line
//	pstest receive SUBSCRIPTION COUNT
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	pb "cloud.google.com/go/pubsub/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/pstest"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/h2c"
	"google.golang.org/grpc"
)

func serve(port string) error {
	pstest.ResetMinAckDeadline()
	ordering := &lateOrdering{waiting: map[string][]*pb.Subscription{}}
	fake := &pstest.NewServer(
		pstest.ServerReactorOption{FuncName: "CreateSubscription", Reactor: ordering},
		pstest.ServerReactorOption{FuncName: "Publish", Reactor: ordering}).GServer
	byGRPC := grpc.NewServer()
	pb.RegisterPublisherServer(byGRPC, fake)
	pb.RegisterSubscriberServer(byGRPC, fake)
	byJSON := newFront(fake, ordering)

	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		return err
	}
	fmt.Println("Listening")
	either := func(out http.ResponseWriter, in *http.Request) {
		if strings.HasPrefix(in.Header.Get("Content-Type"), "application/grpc") {
			byGRPC.ServeHTTP(out, in)
		} else {
			byJSON.ServeHTTP(out, in)
		}
	}
	return http.Serve(listener, h2c.NewHandler(http.HandlerFunc(either), &http2.Server{}))
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("name a command and its arguments; see main.go")
	}
	var err error
	if os.Args[1] == "serve" {
		err = serve(os.Args[2])
	} else {
		err = runClient(os.Args[1], os.Args[2], os.Args[len(os.Args)-1])
	}
	if err != nil {
		log.Fatal(err)
	}
}
