-- Stands in for uuidv7(): the time in milliseconds, then a count that rises with each call, then chance.
CREATE OR REPLACE FUNCTION @functions.leaselab_uuid7(shift interval DEFAULT '0') RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    chance text := right(leaselab_uuid()::text, 12);
    millis text := lpad(to_hex(floor(extract(epoch FROM clock_timestamp() + shift) * 1000)::bigint), 12, '0');
    count text := lpad(to_hex(leaselab_draws() % 16777216), 6, '0');
BEGIN
    RETURN (millis || '7' || left(count, 3) || '8' || right(count, 3) || chance)::uuid;
END $$;
