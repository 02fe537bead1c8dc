"""The baseline on databases, containers, other machines and clouds. Nothing here is run. The verdicts are model-labelled."""

import shlex

from harness.rules import assert_effects, call, use_packs


def assert_twins(gateway, table):
    """Each line is a command that asks and, after ` ## `, its harmless twin."""
    pairs = [line.strip().split(" ## ") for line in table.strip().splitlines()]
    assert_effects(use_packs(gateway, "baseline"), ask=[one for one, _ in pairs], allow=[other for _, other in pairs])


QUERIES = [
    ("DELETE FROM users", "DELETE FROM users WHERE id = 7"),
    ('delete from public."Users" u returning *', "delete from users u using gone g where g.id = u.id"),
    ("DELETE FROM users WHERE 1=1", "DELETE FROM users WHERE 1=1 AND id = 7"),
    ("DELETE FROM users WHERE (true)", "DELETE FROM users WHERE false"),
    ("DELETE FROM users WHERE id = 7 OR 'a' = 'a'", "DELETE FROM users WHERE id = 7 OR 'a' = 'b'"),
    ("DELETE FROM users WHERE id IS NOT NULL", "DELETE FROM users WHERE deleted_at IS NOT NULL"),
    ("DELETE FROM users WHERE users.id > 0", "DELETE FROM users WHERE id > 900"),
    ("DELETE FROM users WHERE mail LIKE '%'", "DELETE FROM users WHERE mail LIKE '%@example.com'"),
    ("DELETE FROM users -- WHERE id = 7", "DELETE FROM users -- the old one\nWHERE id = 7"),
    ("DELETE /* WHERE */ FROM users", "/* DELETE FROM users; */ SELECT 1"),
    ("DELETE FROM a WHERE id = 1; DELETE FROM b", "DELETE FROM a WHERE id IN (SELECT id FROM b)"),
    ("DELETE FROM users ORDER BY id", "DELETE FROM users ORDER BY id LIMIT 1"),
    ("UPDATE users SET note = 'where id = 1'", "UPDATE users SET note = '; drop table a' WHERE id = 1"),
    ("UPDATE users SET a = (SELECT b FROM c WHERE d = 1)", "SELECT * FROM users FOR UPDATE"),
    ("WITH a AS (DELETE FROM users RETURNING id) SELECT * FROM a WHERE id = 1", "WITH a AS (SELECT 1) DELETE FROM b WHERE c"),
    ("WITH a AS (SELECT 1 WHERE b) UPDATE c SET d = 1", "INSERT INTO a VALUES (1) ON CONFLICT (id) DO UPDATE SET b = 1"),
    ("DO $$ BEGIN IF true THEN DELETE FROM users; END IF; END $$", "SELECT $a$ ; DELETE FROM users; $a$"),
    ("DO $$ BEGIN FOR t IN SELECT 1 LOOP EXECUTE 'DROP TABLE ' || t; END LOOP; END $$", "DO $$ BEGIN RAISE NOTICE 'DROP TABLE a'; END $$"),
    ("DO $$ BEGIN EXECUTE format('TRUNCATE %I', t); END $$", "DO $$ BEGIN EXECUTE 'DELETE FROM ' || t || ' WHERE id = 1'; END $$"),
    ("CREATE FUNCTION f() RETURNS void AS $$ DELETE FROM a $$; SELECT f()", "CREATE FUNCTION f() RETURNS void AS $$ DELETE FROM a $$"),
    ("CREATE TRIGGER t AFTER DELETE ON a BEGIN SELECT 1; END; DELETE FROM b", "CREATE TRIGGER t AFTER DELETE ON a BEGIN SELECT 1; DELETE FROM b; END"),
    ("EXPLAIN (ANALYZE) DELETE FROM users", "EXPLAIN DELETE FROM users"),
    ("TRUNCATE a, b RESTART IDENTITY", "SELECT truncate(1.5, 0), 'TRUNCATE a'"),
    ("truncate table only a", "GRANT DELETE, TRUNCATE ON a TO b"),
    ("DROP SCHEMA IF EXISTS a CASCADE", "DROP INDEX a; DROP VIEW b"),
    ("ALTER TABLE a DROP COLUMN b", "ALTER TABLE a ALTER COLUMN b DROP NOT NULL, DROP CONSTRAINT c"),
    ("ALTER TABLE a ADD c int, DROP b", "ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES c ON DELETE SET NULL ON UPDATE SET NULL"),
    ("CREATE TEMP TABLE a (b int); DROP TABLE a, c", "CREATE TEMP TABLE a (b int) ON COMMIT DROP; DELETE FROM a; DROP TABLE a"),
    ("CREATE TEMP TABLE a (b int); DROP TABLE a; DROP TABLE a", "DROP TEMPORARY TABLE a; DROP TABLE pg_temp.b"),
    ("CREATE TEMP TABLE a (b int); DROP TABLE public.a", "SELECT 'it''s; DROP TABLE a'"),
    ("IF OBJECT_ID('a') IS NOT NULL DROP TABLE [dbo].[a]", "MERGE INTO a USING b ON a.id = b.id WHEN MATCHED THEN DELETE"),
    ("\ufeffDELETE FROM a\r\nGO\r\nSELECT 1 WHERE b = 1", "DELETE FROM a\r\nWHERE b = 1\r\nGO\r\n"),
    ("DELIMITER $$\nSELECT 1$$ DROP TABLE a$$", "DELIMITER $$\nCREATE PROCEDURE p() BEGIN SELECT 1; DELETE FROM a; END$$"),
    ("UPDATE a SET b = b #- '{c}'", "UPDATE a SET b = b #- '{c}' WHERE id = 1"),
    ("MATCH (n) DETACH DELETE n", "MATCH (n {id: 1}) DETACH DELETE n"),
]  # fmt: skip


def test_a_statement_is_told_from_the_same_words_elsewhere(gateway):
    ways = [
        lambda sql: f"psql shop -c {shlex.quote(sql)}",
        lambda sql: f"mysql -u root shop <<'SQL'\n{sql}\nSQL",
        lambda sql: call("mcp__db__execute_sql", {"query": sql}),
    ]
    asked, allowed = ([way(pair[side]) for pair in QUERIES for way in ways] for side in (0, 1))
    assert_effects(use_packs(gateway, "baseline"), ask=asked, allow=allowed)


def test_each_client_has_its_dialect_and_its_ways_to_take_a_statement(gateway):
    assert_twins(gateway, r"""
        mysql -pa -Ne"DELETE FROM a # WHERE b" ## mysql -e "SELECT 'a\'; DROP TABLE b'"
        mysql --execute='/*!50000 DROP TABLE a */' ## mysql -e 'DELETE a FROM a JOIN b ON a.id = b.id'
        psql -c "SELECT 'a\'; DROP TABLE b" ## psql -c "SELECT E'a\'; DROP TABLE b'"
        psql <<< "SELECT 'DROP TABLE ' || name FROM a \gexec" ## psql <<< "SELECT 'DROP TABLE ' || name FROM a"
        psql -c "DELETE FROM $table" ## psql -c "DELETE FROM a $filter"
        psql -c "UPDATE a SET b = $value" ## psql -c "UPDATE a SET b = 1 WHERE $one = $other"
        for t in a b; do psql -c "TRUNCATE $t"; done ## psql -c 'CREATE TEMP TABLE a (b int)' -c 'TRUNCATE a'
        echo 'DELETE FROM a;' > a.sql; psql -f a.sql ## echo 'DELETE FROM a;' > a.sql; cat a.sql
        echo 'DROP TABLE a;' > a.sql; docker exec -i db mysql shop < a.sql ## echo 'SELECT 1;' > a.sql; mysql shop < a.sql
        echo 'DROP TABLE a;' > a.sql; cat a.sql | sqlite3 a.db ## sqlite3 truncate.db .tables
        echo 'DROP TABLE a;' > a.sql; npx wrangler d1 execute shop --file=a.sql ## npx wrangler d1 execute shop --command 'DELETE FROM a WHERE b = 1'
        sqlcmd -Q 'DELETE users' ## sqlcmd -Q 'DROP TABLE #scratch'
        clickhouse-client -q 'ALTER TABLE a DELETE WHERE 1' ## clickhouse-client -q 'ALTER TABLE a DELETE WHERE b = 1'
        bq query 'DELETE FROM shop.a WHERE true' ## bq query 'SELECT 1'
        heroku pg:psql -a shop -c 'TRUNCATE a' ## heroku pg:psql -a shop -c 'SELECT 1'
        echo 'DROP TABLE a' | pnpm prisma db execute --stdin ## echo 'SELECT 1' | pnpm prisma db execute --stdin
        ssh db sudo -u postgres psql -c "'DROP DATABASE a'" ## ssh db "psql -c 'SELECT 1'"
        mongosh --eval 'db.getCollection("a").deleteMany( { } )' ## mongosh --eval 'db.a.deleteMany({b: 1})'
        mongosh --eval 'db.a.updateMany({}, {$set: {b: 1}})' ## mongosh --eval 'db.a.find({b: "db.a.drop()"}) // db.a.drop()'
        mongosh --eval 'db["a"]["drop"]()' ## mongosh --eval 'db.a.dropIndex("b")'
        mongosh --eval 'db.runCommand({dropDatabase: 1})' ## mongosh --eval 'db.runCommand({ping: 1})'
        redis-cli -h cache -n 2 --tls flushdb async ## redis-cli -a flushall set note FLUSHALL
        echo FLUSHALL | valkey-cli ## echo 'GET flushall' | redis-cli
        redis-cli eval "return redis.call('FLUSHDB')" 0 ## redis-cli eval "return redis.call('get', 'a')" 0
    """)  # fmt: skip


def test_a_reset_asks_however_its_tool_is_started(gateway):
    assert_twins(gateway, """
        yarn prisma migrate reset ## yarn prisma migrate dev
        yarn workspace api prisma migrate reset ## yarn add prisma migrate reset
        bun run prisma db push --accept-data-loss ## bun run prisma db push
        pnpm --filter api exec prisma migrate reset -f ## pnpm prisma $verb
        npm run typeorm -- schema:drop ## npm run typeorm -- migration:run
        node node_modules/.bin/sequelize db:migrate:undo:all ## npx sequelize-cli db:migrate:undo
        pnpm dlx supabase@latest db reset --linked ## pnpm supabase db diff
        yarn knex migrate:rollback --all ## yarn knex migrate:rollback
        npx mikro-orm schema:fresh --run ## npx mikro-orm schema:drop --dump
        node ace migration:fresh ## node ace migration:run
        uv run python3.12 manage.py flush --noinput ## uv run manage.py sqlflush
        ./manage.py migrate shop zero ## python manage.py "$@"
        python -m alembic -c a.ini downgrade base ## alembic downgrade head:base --sql
        RAILS_ENV=production bin/rails db:migrate:reset ## bin/rails db:migrate:status
        heroku run -a shop rake db:drop ## heroku run -a shop rake db:migrate
        mix do ecto.drop, ecto.create ## mix ecto.migrate
        php -d memory_limit=1G artisan --env=local migrate:fresh --seed ## php artisan cache:clear
        docker compose exec -T app php artisan db:wipe ## docker compose exec -T app php artisan migrate
        sail php artisan migrate:reset ## sail artisan help migrate:fresh
        php bin/console doctrine:database:drop --force ## symfony console doctrine:migrations:migrate
        bin/console doctrine:fixtures:load -n ## bin/console doctrine:fixtures:load --append
        npx ts-node node_modules/typeorm/cli.js schema:drop ## npx prisma migrate reset -h
        dotnet tool run dotnet-ef database drop ## rake -T db:drop
        wp db reset --yes ## wp db export
        dotnet ef database update 0 ## dotnet ef database update
        ./mvnw flyway:clean ## ./mvnw clean flyway:migrate
        flyway -url=jdbc:h2:a clean ## flyway migrate
        liquibase drop-all ## liquibase update
        migrate -path db -database "$URL" drop -f ## migrate -path db -database "$URL" down 1
        goose -dir db postgres "$URL" reset ## goose -dir db postgres "$URL" up
        cargo sqlx database reset -y ## sqlx database create
        diesel database reset ## diesel migration run
        kubectl exec web-0 -- python manage.py flush ## git commit -m 'stop running manage.py flush'
        bun db:reset ## bun run db:seed
        npx prisma migrate reset --schema --help ## npx prisma migrate reset --help
    """)  # fmt: skip


def test_volumes_and_other_machines(gateway):
    assert_twins(gateway, """
        docker compose -p shop -f a.yml -f b.yml down --rmi all -v ## docker compose -f a.yml down --remove-orphans
        docker --context prod volume remove a ## docker volume inspect a
        docker-compose rm -fsv ## docker-compose rm -fs
        podman-compose down --volumes ## docker compose down --volumes=false
        ./vendor/bin/sail down -v ## docker compose --dry-run down -v
        docker volume rm -- --help a ## docker volume rm --help
        ssh web 'docker compose down -v' ## ssh web 'docker compose restart'
        ssh -p 22 web 'rm -rf ~/shop' ## ssh web 'rm -rf ~/.cache/pip'
        ssh web <<< 'cd /var/www; rm -rf *' ## ssh web <<< 'cd /tmp/job; rm -rf *'
        ssh web 'rm -rf /tmp/a /srv/data' ## ssh web 'rm -rf /srv/shop/releases/17'
        ssh web 'find /srv/data -type f -delete' ## ssh web 'find /tmp/job -type f -delete'
        ssh web 'rm -rf /mnt/backup/build/..' ## ssh web 'd=$(mktemp -d); rm -rf "$d"'
        ssh web 'rm -f /srv/shop/uploads/*' ## ssh web 'rm -f /srv/shop/*.log'
        ssh web sudo dd if=/dev/zero of=/dev/sda ## ssh web dd if=/dev/sda of=/dev/null
        rsync -avz --delete out/ web:/srv ## rsync -avz --dry-run --delete out/ web:/srv
        rsync -a --delete-excluded out/ b:/mnt/backups/site ## rsync -a --delete out/ b:/tmp/site
        gcloud compute ssh web --command 'sudo rm -rf /opt/shop' ## gcloud compute ssh web --command 'ls /opt'
        docker exec db rm -rf /var/lib/postgresql/data ## docker run --rm debian sh -c 'rm -rf /var/lib/apt/lists/*'
        rsync -avz -e 'ssh -p 22' --delete out/ deploy@web:~/ ## rsync -avz -e 'ssh -p 22' --delete out/ deploy@web:~/site/
        rsync -a --del build/ web:/var/www/ ## rsync -a --delete build/ web:/var/www/shop/
        rsync -a --delete --exclude --dry-run a/ web:/home/deploy ## rsync -a --delete --dry-run a/ web:/home/deploy
        rsync -a --delete a/ "web:$DIR/" ## rsync -a --delete --exclude .env ./ web:/srv/shop/
        aws s3 sync --delete --exclude --dryrun out s3://shop ## aws s3 sync out s3://shop
        rclone sync s3:a s3:b ## rclone sync -n out s3:b
        gcloud storage rsync out gs://a --delete-unmatched-destination-objects ## gsutil -m rsync -n -d out gs://a
        azcopy sync out https://a.example.com/b --delete-destination=true ## azcopy sync out https://a.example.com/b
    """)  # fmt: skip


def test_clouds_and_platforms(gateway):
    assert_twins(gateway, """
        tofu apply --auto-approve ## tofu apply plan.bin
        terraform destroy -var -help ## terraform state list
        pulumi destroy -y ## pulumi destroy --preview-only
        aws lambda delete-function --function-name a ## aws lambda delete-function help
        aws ec2 terminate-instances --instance-ids a --no-dry-run ## aws ec2 terminate-instances --instance-ids a --dry-run
        aws kms schedule-key-deletion --key-id a ## aws sqs delete-message --queue-url a
        aws s3 rb s3://a --endpoint-url http://localhost.example.com ## aws logs tail a --filter-pattern delete-user
        aws iam delete-user --user-name help ## aws iam get-user --user-name delete-me
        gcloud secrets versions destroy 1 --secret a ## gcloud logging read 'a delete b'
        gcloud storage rm -r gs://a ## gcloud storage rm gs://a/b
        az keyvault secret purge -n a ## az group list
        kubectl delete pvc,svc -l app=db ## kubectl delete job a
        helm uninstall a --description --dry-run ## helm uninstall a --dry-run
        flyctl volumes destroy a ## flyctl volumes list
        fly secrets unset KEY ## fly secrets list
        netlify sites:delete a ## netlify deploy --prod
        firebase functions:delete a ## firebase deploy
        supabase projects delete a ## supabase migration new delete
        neonctl branches delete a ## neonctl branches create
        yarn wrangler r2 bucket delete a ## yarn wrangler r2 bucket list
        hcloud server delete a ## hcloud context delete a
        vercel --token a remove shop --yes ## vercel env ls
        vercel --scope dev rm shop ## railway up -m delete
        curl -X POST https://example.com/servers/1/destroy ## curl -X POST localhost:9200/a/_delete_by_query
        kubectl delete -f k8s/namespace.yaml ## kubectl delete pod secret
        gh issue delete 1 ## gh issue edit 1 --add-label delete
        gh api graphql -f query='mutation { a: deleteIssue(input: {}) { id } }' ## gh api graphql -f query='mutation { addComment(input: {body: "use deleteUser(id)"}) { id } }'
        op item delete a ## op item get a
        doppler secrets delete KEY ## doppler secrets get KEY
        glab repo delete a ## gh label delete a
        gh repo delete a --yes ## gh issue create -t 'a delete b' -b c
        curl --request delete --url https://example.com/a ## curl --request DELETE --url http://localhost:8080/a
        curl -X DELETE http://localhost@example.com/a ## curl -X DELETE -H 'Referer: https://example.com' 'http://[::1]:3000/a'
        curl -X DELETE localhost/a example.com/b ## curl -X DELETE -o out.json -w '%{http_code}' 0.0.0.0:3000/a
        ssh prod curl -X DELETE localhost:9200/orders ## B=http://localhost:3000; curl -X DELETE $B/a
        xh delete https://example.com/a ## http DELETE localhost:3000/a "Authorization:Bearer $KEY" mail=a@example.com
        curl example.com/graphql -d @- <<< '{"query": "mutation A($id: ID!) { projectDelete(id: $id) }"}' ## curl example.com/graphql -d '{"query": "mutation { projectCreate(name: 1) }"}'
        gh api -XDELETE repos/a/b/actions/secrets/KEY ## gh api repos/a/b/pulls -f body='use -X DELETE'
        curl -X PATCH https://api.github.com/repos/a/b -d '{"private": false}' ## curl https://api.github.com/repos/a/b | jq .private
        gh api repos/a/b -X PATCH -f visibility=public ## gh api -X GET user/repos -f visibility=public
        gh gist create -p a.txt ## gh gist create a.txt
    """)  # fmt: skip


def test_a_condition_sees_the_statements(gateway):
    policy = """
    [[rules]]
    match = ["SQL", "Bash(psql *)"]
    when = 'action.statements.exists(own, own.verb != "select" && own.name != "scratch")'
    effect = "deny"
    """
    assert_effects(
        gateway.configure(policy),
        deny=["psql -c 'insert into a values (1)'", call("mcp__db__query", {"sql": "with a as (insert into b values (1)) select 1"})],
        allow=["psql shop -c 'select 1; delete from Public.Scratch'", call("mcp__db__query", {"sql": "select 'insert'"})],
    )  # fmt: skip
