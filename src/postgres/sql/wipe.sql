-- Takes the private server back to empty, whatever the last design created.
DROP OWNED BY leaselab, leaselab_observer CASCADE;
ALTER ROLE leaselab RESET ALL;
ALTER ROLE leaselab IN DATABASE postgres RESET ALL;
ALTER DATABASE postgres RESET ALL;
CREATE SCHEMA IF NOT EXISTS public;
GRANT CREATE, TEMPORARY ON DATABASE postgres TO leaselab;
GRANT ALL ON SCHEMA public TO leaselab;
CREATE SCHEMA leaselab AUTHORIZATION leaselab;
