-- Sends requests from as many clients as its argument says, in turn, and counts the statuses.
local requests, turn, only_thread = {}, 0, nil
allowed, refused, other = 0, 0, 0

function setup(thread)
    only_thread = thread
end

function init(arguments)
    for i = 1, tonumber(arguments[1]) do
        local address = string.format('10.0.%d.%d', math.floor(i / 256), i % 256)
        requests[i] = wrk.format(nil, nil, {['X-Forwarded-For'] = address})
    end
end

function request()
    turn = turn % #requests + 1
    return requests[turn]
end

function response(status)
    if status == 200 then
        allowed = allowed + 1
    elseif status == 429 then
        refused = refused + 1
    else
        other = status
    end
end

function done(summary)
    local errors = summary.errors
    print(string.format(
        '{"seconds": %f, "200": %d, "429": %d, "other_status": %d, "socket_errors": %d}',
        summary.duration / 1e6, only_thread:get('allowed'), only_thread:get('refused'),
        only_thread:get('other'), errors.connect + errors.read + errors.write + errors.timeout))
end
