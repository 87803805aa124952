"""A real GraphQL service (graphql-core), to be served by a `Server`."""

from graphql import GraphQLError, build_schema, graphql_sync

SDL = """
type Query {
  order(id: ID!): Order
  orders(first: Int = 2, after: String, customer: String): Connection!
  broken: String
}
type Mutation { place(note: String!, input: OrderInput, key: String): Order }
type Subscription { placed: Order }
type Order { id: ID! note: String courier: String total: Int! }
type Connection { nodes: [Order!]! pageInfo: PageInfo! }
type PageInfo { hasNextPage: Boolean! endCursor: String }
enum Speed { SLOW FAST }
scalar Date
input OrderInput { "How soon it should come." speed: Speed! due: Date parts: [OrderInput!] }
"""


class Shop:
    """The order 4 has a courier that fails, and an order placed as `hollow` a total that does."""

    def __init__(self):
        self.schema, self.placed = build_schema(SDL), []

    def serve(self, seen):
        body = seen.json
        options = {"variable_values": body.get("variables"), "operation_name": body.get("operationName")}
        return graphql_sync(self.schema, body["query"], self, **options).formatted

    def order(self, info, id):
        def courier(info):
            if id == "4":
                raise RuntimeError("The courier is unknown")
            return "Bike"

        if not id.isdigit():
            raise GraphQLError(f"No order {id}", extensions={"code": "NOT_FOUND"})
        return {"id": id, "note": "杭州", "courier": courier, "total": 0}

    def orders(self, info, first, after=None, customer=None):
        start = int(after or 0)
        end = min(start + first, 5)
        nodes = [self.order(info, str(number + 1)) for number in range(start, end)]
        return {"nodes": nodes, "pageInfo": {"hasNextPage": end < 5, "endCursor": str(end)}}

    def broken(self, info):
        raise GraphQLError("Oops", extensions={"code": "INTERNAL_SERVER_ERROR"})

    def place(self, info, note, **rest):
        if note == "refuse":
            raise GraphQLError("Not that note", extensions={"code": "BAD_USER_INPUT"})
        self.placed.append({"note": note, **rest})
        if note == "crash":
            raise RuntimeError("The printer jammed")
        return {"id": len(self.placed), "note": note, "total": None if note == "hollow" else 1}
