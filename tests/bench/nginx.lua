-- The access phase of nginx: asks the script in Redis, over a pool of kept connections.
local redis = require 'nginx.redis'

return function(socket, sha, amount, window)
    local connection = redis:new()
    assert(connection:connect('unix:' .. socket))
    local client = ngx.var.http_x_forwarded_for
    local verdict = assert(connection:evalsha(sha, 1, client, amount, window))
    connection:set_keepalive(60000, 64)
    if verdict[1] == 0 then
        ngx.header['Retry-After'] = math.ceil(verdict[3] / 1000)
        return ngx.exit(429)
    end
end
