//go:build tools

// Package tools keeps toxiproxy's server in go.mod. 2.5.0 builds with Debian 12's Go.
package tools

import _ "github.com/Shopify/toxiproxy/v2/cmd/server"
