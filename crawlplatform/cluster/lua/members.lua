-- Return a sorted set's members as one string, which a client parses much faster than a long array.
return table.concat(redis.call('ZRANGE', KEYS[1], 0, -1), ' ')
