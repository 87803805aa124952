openapi: 3.1.0
info: {title: Lending library, version: "1"}
servers: [{url: /}]
security: [{libraryKey: []}]
paths:
  /books:
    get:
      operationId: searchBooks
      tags: [books]
      summary: Search the catalogue by title, subject or year.
      parameters:
        - {name: title, in: query, description: Words of the title., schema: {type: string}}
        - name: subject
          in: query
          description: Books that have all of these subjects.
          explode: false
          schema: {type: array, items: {type: string}}
        - name: year
          in: query
          description: The years of first publication.
          style: deepObject
          schema: {type: object, properties: {from: {type: integer}, to: {type: integer}}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 50, default: 10}}
      responses: {"200": {description: The books that match.}}
  /books/{isbn}:
    parameters: [$ref: "#/components/parameters/Isbn"]
    patch:
      operationId: correctBook
      tags: [books]
      summary: Correct the catalogue's record of a book.
      requestBody:
        required: true
        content: {application/merge-patch+json: {schema: {$ref: "#/components/schemas/Book"}}}
      responses: {"200": {description: The record as it now stands.}}
    delete:
      operationId: withdrawBook
      tags: [admin]
      summary: Remove a book from the catalogue.
      responses: {"204": {description: Removed.}}
  /books/{isbn}/cover:
    parameters: [$ref: "#/components/parameters/Isbn"]
    put:
      operationId: uploadCover
      tags: [books]
      summary: Upload the picture of a book's cover.
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [picture]
              properties:
                picture: {type: string, contentMediaType: image/png}
                caption: {type: string}
            encoding: {picture: {contentType: image/png}}
      responses: {"204": {description: Stored.}}
  /loans:
    post:
      operationId: borrowBook
      tags: [loans]
      summary: Lend a book to a member.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [isbn, member_id]
              properties:
                isbn: {type: string, pattern: "^[0-9]{13}$"}
                member_id: {type: string}
                due: {type: string, format: date, description: By default in three weeks.}
      responses: {"201": {description: The loan.}}
components:
  securitySchemes:
    libraryKey: {type: apiKey, in: header, name: X-Library-Key}
  parameters:
    Isbn: {name: isbn, in: path, required: true, schema: {type: string, pattern: "^[0-9]{13}$"}}
  schemas:
    Book:
      type: object
      properties:
        added: {type: string, format: date, readOnly: true}
        isbn: {type: string, description: "The right ISBN, if the record has a wrong one."}
        title: {type: string}
        shelf: {type: [string, "null"], description: Null while the book is in storage.}
        sequel: {$ref: "#/components/schemas/Book"}
