package main

import (
	"sync"

	pb "cloud.google.com/go/pubsub/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
)

// lateOrdering turns a subscription's ordering on when its topic first gets a key, before which it
// changes nothing. With ordering the fake indexes the whole backlog at each pull and every 10 ms,
// under its one lock, so that draining takes time by the square of the backlog.
type lateOrdering struct {
	mutex   sync.Mutex
	waiting map[string][]*pb.Subscription // The fake's own, by their topics.
}

// asAsked gives one of the fake's subscriptions as its client made it.
func (o *lateOrdering) asAsked(kept *pb.Subscription, err error) (proto.Message, error) {
	if err != nil {
		return nil, err
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	shown := proto.Clone(kept).(*pb.Subscription)
	for _, each := range o.waiting[kept.Topic] {
		shown.EnableMessageOrdering = shown.EnableMessageOrdering || each == kept
	}
	return shown, nil
}

// React is called by the fake, under its lock, before it subscribes or publishes.
func (o *lateOrdering) React(request any) (bool, any, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	switch asked := request.(type) {
	case *pb.Subscription:
		if asked.EnableMessageOrdering {
			asked.EnableMessageOrdering = false
			o.waiting[asked.Topic] = append(o.waiting[asked.Topic], asked)
		}
	case *pb.PublishRequest:
		for _, message := range asked.Messages {
			if message.OrderingKey != "" {
				for _, each := range o.waiting[asked.Topic] {
					each.EnableMessageOrdering = true
				}
				delete(o.waiting, asked.Topic)
			}
		}
	}
	return false, nil, nil
}
