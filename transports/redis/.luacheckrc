std = "lua51"
read_globals = { "ARGV", "KEYS", "cmsgpack", "redis", "struct" }
max_line_length = 100
