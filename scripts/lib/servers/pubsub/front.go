package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsub/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/pstest"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// front is the part of the JSON API that mailroom uses. It enforces the documented limits that the
// fake does not, holds a pull until there is a message, and counts deliveries for each subscription,
// where the fake counts them over all.
type front struct {
	fake       *pstest.GServer
	ordering   *lateOrdering
	mutex      sync.Mutex
	changed    chan struct{}
	deliveries map[string]map[string]int32 // Of the subscriptions with a dead-letter policy.
}

func newFront(fake *pstest.GServer, ordering *lateOrdering) *front {
	return &front{fake: fake, ordering: ordering, changed: make(chan struct{}),
		deliveries: map[string]map[string]int32{}}
}

var (
	route      = regexp.MustCompile(`^/v1/((projects/[^/]+)/(topics|subscriptions)(/[^/:]+)?)(.*)$`)
	resourceID = regexp.MustCompile(`^/[A-Za-z][\w.~+%-]{2,254}$`)
	label      = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}$`)
	statuses   = map[codes.Code]int{codes.NotFound: 404, codes.AlreadyExists: 409}
)

func invalid(what string) error {
	return status.Error(codes.InvalidArgument, "Invalid "+what+".")
}

func (f *front) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	reply, err := f.answer(in)
	var body []byte
	if err == nil {
		body, err = protojson.Marshal(reply)
	}
	out.Header().Set("Content-Type", "application/json")
	if err != nil {
		failure := status.Convert(err)
		number, known := statuses[failure.Code()]
		if !known {
			number = http.StatusBadRequest
		}
		out.WriteHeader(number)
		body, _ = json.Marshal(map[string]any{"error": map[string]any{
			"code": number, "message": failure.Message(), "status": code.Code(failure.Code()).String()}})
	}
	_, _ = out.Write(body)
}

// with reads the body into a request, and then calls.
func with(body []byte, request proto.Message, call func() (proto.Message, error)) (proto.Message, error) {
	if err := protojson.Unmarshal(body, request); err != nil {
		return nil, invalid("JSON: " + err.Error())
	}
	return call()
}

func (f *front) answer(in *http.Request) (proto.Message, error) {
	parts := route.FindStringSubmatch(in.URL.Path)
	if parts == nil {
		return nil, status.Error(codes.NotFound, "No such path.")
	}
	name, project, kind, id, verb := parts[1], parts[2], parts[3], parts[4], parts[5]
	if id != "" && (!resourceID.MatchString(id) || strings.HasPrefix(id, "/goog")) {
		return nil, invalid("resource name")
	}
	body, err := io.ReadAll(in.Body)
	if err != nil || len(body) > 10_000_000 || (verb != ":publish" && len(body) > 512<<10) {
		return nil, invalid("request size")
	}
	if id == "" {
		verb = " list"
	}
	if verb != ":pull" && in.Method != http.MethodGet {
		defer f.announceChange()
	}

	ctx, page := in.Context(), in.URL.Query().Get("pageToken")
	switch in.Method + " " + kind + verb {
	case "GET topics list":
		return f.fake.ListTopics(ctx, &pb.ListTopicsRequest{Project: project, PageToken: page})
	case "GET topics":
		return f.fake.GetTopic(ctx, &pb.GetTopicRequest{Topic: name})
	case "GET topics/subscriptions":
		return f.fake.ListTopicSubscriptions(ctx,
			&pb.ListTopicSubscriptionsRequest{Topic: name, PageToken: page})
	case "DELETE topics":
		return f.fake.DeleteTopic(ctx, &pb.DeleteTopicRequest{Topic: name})
	case "GET subscriptions list":
		return f.fake.ListSubscriptions(ctx,
			&pb.ListSubscriptionsRequest{Project: project, PageToken: page})
	case "GET subscriptions":
		return f.ordering.asAsked(
			f.fake.GetSubscription(ctx, &pb.GetSubscriptionRequest{Subscription: name}))
	case "DELETE subscriptions":
		return f.fake.DeleteSubscription(ctx, &pb.DeleteSubscriptionRequest{Subscription: name})
	case "PUT topics":
		var r pb.Topic
		return with(body, &r, func() (proto.Message, error) {
			r.Name = name
			return f.fake.CreateTopic(ctx, &r)
		})
	case "PUT subscriptions":
		var r pb.Subscription
		return with(body, &r, func() (proto.Message, error) {
			r.Name = name
			return f.subscribe(ctx, &r)
		})
	case "PATCH subscriptions":
		r := pb.UpdateSubscriptionRequest{}
		return with(body, &r, func() (proto.Message, error) {
			if r.Subscription == nil || !labelsFit(r.Subscription.Labels) {
				return nil, invalid("labels")
			}
			r.Subscription.Name = name
			return f.fake.UpdateSubscription(ctx, &r)
		})
	case "POST topics:publish":
		var r pb.PublishRequest
		return with(body, &r, func() (proto.Message, error) {
			if !messagesFit(r.Messages) {
				return nil, invalid("messages")
			}
			r.Topic = name
			return f.fake.Publish(ctx, &r)
		})
	case "POST subscriptions:pull":
		var r pb.PullRequest
		return with(body, &r, func() (proto.Message, error) {
			r.Subscription = name
			return f.pull(ctx, &r)
		})
	case "POST subscriptions:acknowledge":
		var r pb.AcknowledgeRequest
		return with(body, &r, func() (proto.Message, error) {
			r.Subscription = name
			return f.fake.Acknowledge(ctx, &r)
		})
	case "POST subscriptions:modifyAckDeadline":
		var r pb.ModifyAckDeadlineRequest
		return with(body, &r, func() (proto.Message, error) {
			if r.AckDeadlineSeconds < 0 || r.AckDeadlineSeconds > 600 || len(r.AckIds) == 0 {
				return nil, invalid("deadline")
			}
			r.Subscription = name
			return f.fake.ModifyAckDeadline(ctx, &r)
		})
	}
	return nil, status.Error(codes.NotFound, "No such method.")
}

func labelsFit(labels map[string]string) bool {
	for key, value := range labels {
		if !label.MatchString(key + "=" + value) {
			return false
		}
	}
	return len(labels) <= 64
}

func messagesFit(messages []*pb.PubsubMessage) bool {
	for _, each := range messages {
		if each.OrderingKey != messages[0].OrderingKey || len(each.OrderingKey) > 1024 ||
			len(each.Attributes) > 100 || len(each.Data)+len(each.Attributes) == 0 {
			return false
		}
		for key, value := range each.Attributes {
			if key == "" || len(key) > 256 || len(value) > 1024 ||
				strings.HasPrefix(strings.ToLower(key), "goog") {
				return false
			}
		}
	}
	return len(messages) > 0 && len(messages) <= 1000
}

func (f *front) announceChange() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *front) subscribe(ctx context.Context, wanted *pb.Subscription) (proto.Message, error) {
	if !labelsFit(wanted.Labels) {
		return nil, invalid("labels")
	}
	policy := wanted.DeadLetterPolicy
	if policy != nil {
		if _, err := f.fake.GetTopic(ctx, &pb.GetTopicRequest{Topic: policy.DeadLetterTopic}); err != nil {
			return nil, err
		}
	}
	wanted.DeadLetterPolicy = nil
	f.mutex.Lock()
	defer f.mutex.Unlock()
	made, err := f.fake.CreateSubscription(ctx, wanted)
	if err == nil && policy != nil {
		f.deliveries[wanted.Name] = map[string]int32{}
	}
	return f.ordering.asAsked(made, err)
}

func (f *front) pull(ctx context.Context, wanted *pb.PullRequest) (proto.Message, error) {
	until := time.Now().Add(20 * time.Second)
	if wanted.ReturnImmediately {
		until = time.Now()
	}
	wanted.ReturnImmediately = true
	for ctx.Err() == nil {
		f.mutex.Lock()
		changed := f.changed
		f.mutex.Unlock()
		got, err := f.fake.Pull(ctx, wanted)
		if err != nil {
			return nil, err
		}
		if len(got.ReceivedMessages) > 0 || time.Now().After(until) {
			return f.counted(wanted.Subscription, got), nil
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil, ctx.Err()
}

func (f *front) counted(subscription string, got *pb.PullResponse) *pb.PullResponse {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if counts := f.deliveries[subscription]; counts != nil {
		for index, each := range got.ReceivedMessages {
			counts[each.AckId]++
			got.ReceivedMessages[index] = &pb.ReceivedMessage{
				AckId: each.AckId, Message: each.Message, DeliveryAttempt: counts[each.AckId]}
		}
	}
	return got
}
