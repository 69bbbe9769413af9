package main

import "fmt"

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Each script asks the binary, which answers when COMP_LINE is set, so none can go out of date.
var completionScripts = map[string]string{
	"bash": "complete -o default -C ingest ingest",
	"zsh":  "#compdef ingest\ncompadd -- ${(f)\"$(COMP_LINE=\"${words[1,CURRENT]}\" ingest)\"} || _files",
	"fish": "complete -c ingest -a '(env COMP_LINE=(commandline -cp) ingest)'",
}

func (c *completionCmd) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}
