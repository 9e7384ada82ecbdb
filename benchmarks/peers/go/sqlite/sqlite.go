// Package sqlite opens a store the same way for each Go peer.
package sqlite

import (
	"database/sql"
	"fmt"
	"strings"

	_ "github.com/mattn/go-sqlite3"
)

const options = "?_journal=WAL&_sync=FULL&_txlock=immediate&_stmt_cache_size=64"

// Open takes a sqlite:FILE URL, and also returns the version of SQLite.
func Open(url string) (*sql.DB, string, error) {
	db, err := sql.Open("sqlite3", "file:"+strings.TrimPrefix(url, "sqlite:")+options)
	if err != nil {
		return nil, "", err
	}
	db.SetMaxOpenConns(1)

	var version, journal string
	var synchronous int
	err = db.QueryRow(`select sqlite_version(), * from pragma_journal_mode, pragma_synchronous`).
		Scan(&version, &journal, &synchronous)
	if err == nil && (journal != "wal" || synchronous != 2) {
		err = fmt.Errorf("journal_mode is %s and synchronous %d, not WAL and FULL", journal, synchronous)
	}
	return db, "SQLite " + version, err
}
