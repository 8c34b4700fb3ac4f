import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Types;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** A polling worker with a scheduled heartbeat. usage: java Worker [unfenced] */
final class Worker {
    private static final long POLL = 1000;
    private static final long HEARTBEAT = 2000;
    private static final long WORK = 3000;
    private static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);

    public static void main(String[] arguments) throws InterruptedException {
        System.out.println("I am " + java.util.UUID.randomUUID());
        boolean isFenced = !java.util.List.of(arguments).contains("unfenced");
        while (true) {
            try (Connection db = connect()) {
                while (true) {
                    poll(db, isFenced);
                }
            } catch (SQLException error) {
                System.err.println(error);
                Thread.sleep(POLL);
            }
        }
    }

    private static Connection connect() throws SQLException {
        var env = System.getenv();
        String url = "jdbc:postgresql://%s:%s/%s"
                .formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"));
        return DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
    }

    private static void poll(Connection db, boolean isFenced)
            throws SQLException, InterruptedException {
        try (var claim = db.prepareStatement("SELECT * FROM claim()");
                var row = claim.executeQuery()) {
            if (!row.next()) {
                Thread.sleep(POLL);
                return;
            }
            int job = row.getInt("id");
            int token = row.getInt("token");

            var heart = TIMER.scheduleWithFixedDelay(
                    () -> renew(db, job, token), HEARTBEAT, HEARTBEAT, TimeUnit.MILLISECONDS);
            Thread.sleep(WORK);
            heart.cancel(false);
            call(db, "SELECT complete(?, ?)", job, isFenced ? token : null);
        }
    }

    private static void renew(Connection db, int job, int token) {
        try {
            call(db, "SELECT renew(?, ?)", job, token);
        } catch (SQLException error) {
            System.err.println(error);
        }
    }

    private static void call(Connection db, String sql, int job, Integer token)
            throws SQLException {
        try (var statement = db.prepareStatement(sql)) {
            statement.setInt(1, job);
            statement.setObject(2, token, Types.INTEGER);
            statement.execute();
        }
    }
}
