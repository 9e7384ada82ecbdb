package harness

import (
	"strconv"
	"strings"
)

const (
	payloadSize = 200
	// Ids start here so that all have ten digits, and all payloads one size.
	firstID  = 1_000_000_000
	idDigits = 10
	beforeID = `{"id":`
	afterID  = `,"note":"`
	ending   = `"}`
)

var note = strings.Repeat("x", payloadSize-idDigits-len(beforeID+afterID+ending))

// Order is the payload, for a peer that does its own encoding.
type Order struct {
	ID   int    `json:"id"`
	Note string `json:"note"`
}

func NewOrder(number int) Order { return Order{firstID + number, note} }

func (o Order) Number() int { return o.ID - firstID }

// Payload returns NewOrder(number) as JSON.
func Payload(number int) []byte {
	out := append(make([]byte, 0, payloadSize), beforeID...)
	out = strconv.AppendInt(out, int64(firstID+number), 10)
	return append(append(append(out, afterID...), note...), ending...)
}

// NumberOf undoes Payload without the cost of parsing JSON.
func NumberOf(payload []byte) int {
	id, err := strconv.Atoi(string(payload[len(beforeID):][:idDigits]))
	check(err)
	return id - firstID
}
