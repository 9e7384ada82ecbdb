std = "lua51"
read_globals = { "ARGV", "KEYS", "cmsgpack", "redis" }
max_line_length = 100
