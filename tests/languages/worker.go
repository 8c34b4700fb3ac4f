// A polling worker on pgx. usage: worker [unfenced]
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v4"
)

const (
	poll      = 1 * time.Second
	heartbeat = 2 * time.Second
	work      = 3 * time.Second
)

func main() {
	id := make([]byte, 16)
	if _, err := rand.Read(id); err != nil {
		log.Fatal(err)
	}
	log.Printf("I am %x", id)

	isFenced := len(os.Args) < 2 || os.Args[1] != "unfenced"
	for {
		log.Print(serve(context.Background(), isFenced))
		time.Sleep(poll)
	}
}

func serve(ctx context.Context, isFenced bool) error {
	db, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close(ctx)

	for err == nil {
		var job, token int
		err = db.QueryRow(ctx, "SELECT * FROM claim()").Scan(&job, &token)
		if errors.Is(err, pgx.ErrNoRows) {
			err = nil
			time.Sleep(poll)
		} else if err == nil {
			err = run(ctx, db, job, token, isFenced)
		}
	}
	return err
}

func run(ctx context.Context, db *pgx.Conn, job, token int, isFenced bool) error {
	done := time.After(work)
	for {
		select {
		case <-time.After(heartbeat):
			if _, err := db.Exec(ctx, "SELECT renew($1, $2)", job, token); err != nil {
				return err
			}
		case <-done:
			held := &token
			if !isFenced {
				held = nil
			}
			_, err := db.Exec(ctx, "SELECT complete($1, $2)", job, held)
			return err
		}
	}
}
