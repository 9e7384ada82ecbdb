-- For wrk: posts the payload that follows the URL, and prints the totals as a last line of JSON.
-- luacheck: globals done init wrk

function init(args)
  wrk.method = "POST"
  wrk.body = args[1]
end

function done(summary)
  local failed = 0
  for _, count in pairs(summary.errors) do
    failed = failed + count
  end
  print(string.format('{"answered":%d,"failed":%d,"seconds":%f}',
    summary.requests, failed, summary.duration / 1e6))
end
